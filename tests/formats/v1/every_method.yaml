max_removed: 100%
rules:
  auto: {method: auto, column: amount}
  auto by shop: {method: auto, column: amount, by: shop}
  iqr: {method: iqr, column: amount, threshold: 3}
  zscore: {method: zscore, column: amount, transform: log}
  mad: {method: mad, column: weight}
  percentile: {method: percentile, column: weight}
  range: {method: range, column: amount, min: 0, max: 400}
  adjusted_boxplot: {method: adjusted_boxplot, column: amount}
  esd: {method: esd, column: amount}
  bagplot: {method: bagplot, columns: [amount, weight]}
  lof: {method: lof, columns: [amount, weight]}
  knn: {method: knn, columns: [amount, weight]}
  kmeans: {method: kmeans, columns: [amount, weight]}
  mahalanobis: {method: mahalanobis, columns: [amount, weight]}
  isolation_forest: {method: isolation_forest, columns: [amount, weight]}
