-- Warns when the batch passed with an incident.
-- depends_on: {{ ref('orders_checked') }}
{{ config(severity='warn') }}

select incident.reason
from (
    select unnest(incidents) as incident
    from read_json(
        '../runs/{{ var("day") }}/summary.json', columns = {incidents: 'struct(action text, reason text)[]'}
    )
)
where incident.action != 'accepted'
