#!lua flags=allow-oom
-- Allowed past maxmemory, because a checkpoint is what frees the log.
-- With no holder the chunks are for a model yet to be created, and expire if it never is.
local holder, lease_ms = unpack(ARGV, 1, 2)
if holder == '' then
  if redis.call('EXISTS', meta) == 1 then return 0 end
elseif not renew_lease(holder, lease_ms) then
  return 0
end
for at = 3, #ARGV, 2 do redis.call('HSET', chunks, ARGV[at], ARGV[at + 1]) end
if holder == '' then redis.call('EXPIRE', chunks, 600) end
return 1
