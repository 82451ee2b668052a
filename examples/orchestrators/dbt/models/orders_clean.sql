select * exclude (_row, _rules, _reason) from {{ ref('orders_checked') }} where _reason is null
