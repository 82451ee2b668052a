# Derived columns, votes, and a joint rule that catches a stuck sensor.
# Data: hourly bike rentals (Fanaee-T and Gama, 2013).
key: datetime

derive:
  hour: extract(hour from datetime)

rules:
  # Busy for its hour of the day, by both counts.
  rush:
    method: iqr
    threshold: 3
    columns: [count, registered]
    by: [hour, workingday]
    votes: 2
    action: warn

  humidity: {method: range, min: 1, max: 100}  # the sensor reports 0 when it is off

  # Each temperature looks ordinary alone; together they show a day of stuck readings.
  feels_like: {method: knn, columns: [temp, atemp]}
