#!lua flags=no-writes
-- Returns the head, then a header and payload for some entries after the caller's position.
local incarnation, epoch, seq, token, inline_bytes = unpack(ARGV)
if not in_history(incarnation, epoch, seq, token) then return false end
local head = tonumber(redis.call('HGET', meta, 'head'))
local reply, bytes = {head}, 0
for at = seq + 1, math.min(head, seq + 256) do
  local header = redis.call('HGET', log, text(at))
  if not header then return false end
  local field = parse_header(header).payload
  local size = redis.call('HSTRLEN', log, field)
  reply[#reply + 1] = header
  reply[#reply + 1] = size <= tonumber(inline_bytes) and redis.call('HGET', log, field) or ''
  bytes = bytes + size
  if bytes > 16 * inline_bytes then break end
end
return reply
