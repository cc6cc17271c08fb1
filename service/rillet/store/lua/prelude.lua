-- In `meta`, the fields named "folded" are about the checkpoint, and "card" is the description.
local meta, log, chunks, receipts, old_receipts, staged = unpack(KEYS)

local function now_ms()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Lua would print a large number with an exponent.
local function text(number) return string.format('%d', number) end

-- A log entry's header is "token previous-token stamp ticket exclusions". The log holds it under
-- its sequence number, and the payload under its token. Nil if it is missing or unreadable.
local function header_at(seq)
  local header = redis.call('HGET', log, text(seq)) or ''
  local token, previous, stamp = header:match('^(%S+) (%S+) (%d+) ')
  return token and {text = header, token = token, previous = previous, stamp = tonumber(stamp)}
end

local function receipt(field)
  return redis.call('HGET', receipts, field) or redis.call('HGET', old_receipts, field)
end

-- Whether entry `seq` of this model's history is the one with `token`.
local function in_history(incarnation, epoch, seq, token)
  local model = redis.call('HMGET', meta, 'incarnation', 'epoch', 'head', 'token')
  if model[1] ~= incarnation or model[2] ~= epoch then return false end
  if model[3] == seq then return model[4] == token end
  local following = header_at(seq + 1)
  return following and following.previous == token
end

-- An expired lease still holds until another worker takes it.
local function holds_lease(holder) return redis.call('HGET', meta, 'lease') == holder end

local function has_chunks(key, first_argument)
  for at = first_argument, #ARGV do
    if redis.call('HEXISTS', key, ARGV[at]) == 0 then return false end
  end
  return true
end
