#!lua flags=allow-oom
-- Removes a few checkpointed entries that other workers have had time to read. Returns whether to go on.
local ENTRIES_PER_CALL, BYTES_PER_CALL = 100, 2 ^ 24
local model = redis.call('HMGET', meta, 'trimmed', 'folded', 'head')
if not model[1] then return 0 end
local start, folded, head = tonumber(model[1]), tonumber(model[2]), tonumber(model[3])
local trimmed, cutoff, bytes, more = start, now_ms() - ARGV[1], 0, 0
while trimmed < folded do
  local header = header_at(trimmed + 1)
  if header and header.stamp > cutoff then break end
  if trimmed - start == ENTRIES_PER_CALL or bytes > BYTES_PER_CALL then
    more = 1
    break
  end
  trimmed = trimmed + 1
  redis.call('HDEL', log, text(trimmed))
  if header then
    bytes = bytes + redis.call('HSTRLEN', log, header.token)
    redis.call('HDEL', log, header.token)
  end
end
if trimmed > start then redis.call('HSET', meta, 'trimmed', text(trimmed)) end
-- A payload whose header was damaged goes with the rest.
if trimmed == head then redis.call('UNLINK', log) end
return more
