#!lua flags=allow-oom
-- How far a model's changes have been delivered to one destination, and who is delivering them.
-- The field holds "position failures repeated-at holder held-until". Given a position, this stores
-- it; else it claims the turn. Returns the first three, or nil if it is not the caller's turn.
local incarnation, destination, holder, hold_ms, position, failures, is_repeated = unpack(ARGV)
if redis.call('HGET', meta, 'incarnation') ~= incarnation then return nil end
local field, now = 'delivered:' .. destination, now_ms()
local stored = redis.call('HGET', meta, field) or '-1 0 0 - 0'
local at, failed, repeated_at, held_by, held_until = stored:match('^(%S+) (%S+) (%S+) (%S+) (%S+)$')
if position then
  if held_by ~= holder then return nil end
  at, failed, repeated_at = position, failures, is_repeated == '1' and text(now) or repeated_at
elseif tonumber(held_until) > now then
  return nil
end
redis.call('HSET', meta, field, table.concat({at, failed, repeated_at, holder, text(now + hold_ms)}, ' '))
return {tonumber(at), tonumber(failed), now - repeated_at}
