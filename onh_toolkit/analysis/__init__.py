"""All that the report, the pages and the panels show."""
