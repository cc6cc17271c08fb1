#!lua
-- Returns the receipt "counter seq epoch header", or a word for why nothing was appended.
local incarnation, ticket, writer_slot, counter, token, payload, holder = unpack(ARGV, 1, 7)
local key_ms, decoded_at, widens = tonumber(ARGV[8]), tonumber(ARGV[9]), ARGV[10] == '1'
local model = redis.call('HMGET', meta, 'incarnation', 'epoch', 'head', 'token', 'lease', 'widened')
local function leave(reply)
  -- An empty payload stands for one that was put in the log just before this script.
  if payload == '' then redis.call('HDEL', log, token) end
  return reply
end

if model[1] ~= incarnation then return leave('replaced') end
local earlier = receipt(writer_slot)
if earlier and tonumber(earlier:match('^%d+')) >= tonumber(counter) then
  -- The write lets WAIT on this connection cover the earlier attempt too.
  redis.call('HINCRBY', meta, 'repeats', 1)
  -- If this very attempt ran before, the payload is that entry's own.
  local logged = header_at(earlier:match('^%d+ (%d+)'))
  return logged and logged.token == token and earlier or leave(earlier)
end
if holder ~= '' and model[5] ~= holder then return leave('unleased') end
if decoded_at and model[6] and tonumber(model[6]) > decoded_at then return leave('outdated') end

-- Receipts age in two generations, so that expiry is one step and deletion leaves nothing.
local now = now_ms()
local generation_ms = math.max(key_ms, 60000)
local since = redis.call('HGET', receipts, 'since')
if since and now - since > generation_ms then
  redis.call('UNLINK', old_receipts)
  redis.call('RENAME', receipts, old_receipts)
  since = false
end
if not since then
  redis.call('HSET', receipts, 'since', text(now))
  redis.call('PEXPIRE', receipts, text(2 * generation_ms))
end

local exclusions = {}
for at = 11, #ARGV, 3 do
  local request, key, fingerprint = unpack(ARGV, at, at + 2)
  local seen = receipt(key)
  if seen and now - seen:sub(#fingerprint + 1) < key_ms then
    exclusions[#exclusions + 1] = request .. (seen:sub(1, #fingerprint) == fingerprint and 'd' or 'm')
  else
    redis.call('HSET', receipts, key, fingerprint .. text(now))
  end
end

local seq = text(model[3] + 1)
local header = table.concat({token, model[4], text(now), ticket, table.concat(exclusions, ',')}, ' ')
local issued = table.concat({counter, seq, model[2], header}, ' ')
if payload ~= '' then redis.call('HSET', log, token, payload) end
redis.call('HSET', log, seq, header)
redis.call('HSET', meta, 'head', seq, 'token', token)
if widens then redis.call('HSET', meta, 'widened', seq) end
redis.call('HSETNX', meta, 'unfolded_since', text(now))
redis.call('HINCRBY', meta, 'unfolded_bytes', redis.call('HSTRLEN', log, token))
redis.call('HSET', receipts, writer_slot, issued)
return issued
