name: orders
profile: orders
flags:
  send_anonymous_usage_stats: false
models:
  orders:
    orders_checked:
      +meta:
        day: "{{ var('day') | string }}" # YAML reads the day as a date, and dbt hangs on a date here
