# A bagplot: cars whose engine is odd for their weight.
# Data: 60 cars (Consumer Reports, 1990).
key: name
rules:
  engine: {method: bagplot, columns: [Weight, Disp.]}
  Price: auto
