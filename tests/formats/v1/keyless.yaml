baseline: orders.baseline.json
rules:
  amount: {by: shop, where: "status <> 'refund'"}
