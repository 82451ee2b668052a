# Entry errors in measurements that must agree with each other.
# Data: 53,940 diamonds (ggplot2).
derive:
  # `depth` is defined from x, y and z, so the two should match.
  depth_ratio: 200 * z / (x + y) / depth

rules:
  size: {columns: [x, y, z]}  # each on its own: zeros and slipped decimal points

  # Catches a carat typed into z.
  shape: {method: knn, columns: [carat, x, y, z], transform: log}

  depth_ratio: {method: range, min: 0.8, max: 1.25, action: warn}
  price: {by: [cut, color], transform: log, action: warn}
