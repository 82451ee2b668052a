select * from {{ ref('orders_checked') }} where _reason is not null
