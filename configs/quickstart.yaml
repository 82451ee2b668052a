# The smallest useful rules file: name the columns, and `auto` finds the bounds.
# Data: hourly weather at New York airports (nycflights13, CC0).
rules:
  wind_speed: auto
  precip: auto
