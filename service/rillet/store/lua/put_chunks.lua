#!lua flags=allow-oom
-- Allowed past maxmemory, because a checkpoint is what frees the log.
-- With no holder the chunks are for a model yet to be created, and expire if it never is.
local holder = ARGV[1]
if holds_lease(holder) then
  -- Should nothing come to name these chunks, the checkpoint that this makes due drops them.
  redis.call('HSETNX', meta, 'unfolded_since', text(now_ms()))
elseif holder ~= '' then
  return 0
end
for at = 2, #ARGV, 2 do redis.call('HSET', holder == '' and staged or chunks, ARGV[at], ARGV[at + 1]) end
if holder == '' then redis.call('EXPIRE', staged, 600) end
return 1
