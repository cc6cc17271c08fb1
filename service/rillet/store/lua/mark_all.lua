#!lua flags=allow-oom
-- A set's members count as score 1, which is long past.
local models, agenda = unpack(KEYS)
redis.call('ZUNIONSTORE', agenda, 2, agenda, models, 'AGGREGATE', 'MAX')
