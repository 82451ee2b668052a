# Durations, conditions and several actions.
# Data: New York taxi trips (NYC Taxi and Limousine Commission).
derive:
  duration: tpep_dropoff_datetime - tpep_pickup_datetime
  mph: trip_distance / (extract(epoch from duration) / 3600)

rules:
  duration: {method: range, min: 0s, max: 6h}
  mph: {method: range, max: 100}
  refunds: {column: fare_amount, method: range, min: 0, action: drop}
  tip_amount: {where: "payment_type = 1", side: upper, action: blank}  # only card tips are recorded
  tpep_pickup_datetime: {method: range, min: 2019-02-28, max: 2019-04-01}
