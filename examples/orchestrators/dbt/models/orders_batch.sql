select * from read_csv('../landing/{{ var("day") }}.csv')
