# Sensor readings: wild values, spikes between ordinary hours, and physical limits.
# Data: hourly weather at New York airports (nycflights13, CC0).
key: [origin, time_hour]
max_removed: 1%

rules:
  wind_speed: auto
  precip: auto  # mostly zero, which needs no special setting

  # 13 °F is ordinary for the year, but not between two hours at 57 °F.
  temperature_spike:
    column: temp
    method: mad  # in a window, this is the Hampel filter
    threshold: 8
    by: origin
    window: {order: time_hour, size: 49}
    action: interpolate

  humid: {method: range, min: 0, max: 100, action: clip}
