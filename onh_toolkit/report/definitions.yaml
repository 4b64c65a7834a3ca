# What the columns of measures.csv mean. Every eye is measured as a right eye.
users: From your own table.
parameter: A parameter of the surface model that was asked for.
sector: As {}, within the {} sector.
endings:
  asymmetry: The size of the difference in {} from the fellow eye's nearest scan, within six months.
  percentile: Where {} lies among other people's healthy eyes, allowing for any known age and disc size.
  unblurred: As {}, without the blur of 25 µm, and so on the scale of Swindale et al. (2000).

always:
  id: The scan's name.
  patient: The person. Folds, intervals and p-values count people.
  eye: OD is a right eye, and OS a left one.
  date: The day of the scan.
  label: 1 glaucoma, 0 normal, -1 no diagnosis.
  file: The scan's file.

columns:
  x0: The fitted cup's centre, nasal of mid-image.
  y0: The fitted cup's centre, superior of mid-image.
  z0: The depth of the fitted surface at the cup's centre, without the cup. The operator sets it.
  zm: The depth of the surface model's cup. It is fitted, where z500 and max_cup_depth are read off the image.
  r0: The radius of the surface model's cup, at half its depth.
  s: The width of the model cup's wall. A small one is steep.
  a: The slant of the surface round the cup. A negative one puts the nasal side higher.
  b: The slant of that surface from inferior to superior. A negative one puts the superior side higher.
  c: The horizontal curvature of that surface. A positive one bulges into the vitreous.
  d: The vertical curvature of that surface.
  f: The root mean square of the image less the model, over the fitted window.
  fR: The same within region R, where the model's cup has at least a tenth of its depth.
  fp: The root mean square of the image less the best parabolic surface, which has no cup.
  gr: The logarithm of the sum of the slopes towards the cup's centre that are over 45°, within region R.
  grN: As gr, over the nasal half of region R. gr_N covers only the nasal sector of 90°.
  grT: As gr, over the temporal half of region R. gr_T covers only the temporal sector of 90°.
  z500: The mean of the 500 deepest pixels of region R, less z0. Unlike max_cup_depth, it needs no outline.
  status: The surface fit's outcome. ok and no_cup have measures; failed and excluded have none.
  reason: Why the scan has that status, or any doubt about it.
  cause: The kind of fault, as one word.
  modality: The kind of device.
  pixel_mm: The size of a pixel across the retina, in mm.
  manual: Whether the fit started from values that a user kept.
  mound: The height in mm of a raised disc that has no cup; otherwise 0.
  low_fp: Whether fp is under 0.075 mm, which Swindale et al. propose as the sign of a cupless disc. It changes no score.
  disc_area: The area within the disc's outline, which is the user's, or else Bruch's membrane opening, or else an edge found in the image. bmo_area is the opening's alone.
  cup_area: The part of the disc that lies behind the reference plane, which is 50 µm behind the outline's temporal edge.
  rim_area: The part of the disc that lies in front of the reference plane.
  cup_disc_ratio: cup_area over disc_area.
  cup_volume: The volume between the reference plane and the surface behind it.
  rim_volume: The volume between the reference plane and the surface in front of it.
  mean_cup_depth: The mean depth of what lies behind the surface that spans the outline.
  max_cup_depth: The mean depth of the deepest 5% of the disc, behind the surface that spans the outline. Unlike z500, it needs no fit.
  cup_shape: Minus the skewness of those depths. It rises as the cup's floor widens.
  height_variation: The range of depths along the outline.
  mean_height_contour: How far the outline lies, on average, behind the ring of retina that gives the tilt.
  volume_above_surface: The volume of tissue in front of the surface that spans the outline.
  relative_cup_radius: r0 over the radius of a circle with the disc's area; 0 if there is no cup.
  mrw: The shortest distance from Bruch's membrane opening to the inner limiting membrane, averaged round the disc.
  rnfl: The mean thickness of the nerve fibre layer, on a circle 3.5 mm in diameter.
  retina: The mean thickness from the inner limiting membrane to Bruch's membrane, on a circle 3.5 mm in diameter.
  bmo_area: The area of Bruch's membrane opening. disc_area is nearly the same wherever the opening is the outline.
  quality: The contrast of the tissue over the noise of the vitreous.
  layer_reason: Why any rim width or thickness is missing.
