# The cohorts that the notebooks open, and the model for your own: see docs/your-own-data.md.
# Paths are relative to this file, or to --root.
version: 1
cohorts:
  demo:
    synthetic: {seed: 0, people: 200}

  demo-follow-up:
    synthetic: {seed: 0, people: 14, visits: 6}

  # Downloaded on first use, unless --root names a folder that holds the cubes.
  nyu-oct:
    files: "{label}-{patient}-{date}-{eye}.npy"
    doi: 10.5281/zenodo.1481223
    credit: >-
      OCT volumes for glaucoma detection, H. Ishikawa, New York University, 2018,
      doi:10.5281/zenodo.1481223; licence CC BY-NC 4.0 (no commercial use)
    scan:
      modality: oct
      pixel_mm: 0.09375
      layouts:
        - {shape: [64, 128, 64], axes: [rows, depth, columns], depth_mm: 0.015625} # as published
        - {shape: [22, 64, 64], axes: [depth, rows, columns], depth_mm: 0.09375} # every sixth depth

  # A table with no images. In R: write.csv(TH.data::GlaucomaM, "GlaucomaM.csv")
  glaucoma-m:
    table: GlaucomaM.csv
    columns: {label: Class}
    credit: >-
      GlaucomaM from the R package TH.data (Hothorn and Lausen, Pattern Recognition 36:1303, 2003);
      licence GPL-3; in R, write.csv(TH.data::GlaucomaM, "GlaucomaM.csv") saves it

  # my-study:
  #   table: eyes.csv             # a row a scan: file, eye, and any of id, patient, label, age...
  #   columns: {label: Diagnosis} # only where your headings differ
  #   scan:                       # for all rows; a column of the same name overrides it
  #     modality: hrt
  #     pixel_mm: 0.0113          # or pixel_x_mm and pixel_y_mm
  #     depth_mm: 0.001           # mm per stored unit; negative when the file holds heights
  #     missing: 0
