local function now_ms()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Lua would print a large number with an exponent.
local function text(number) return string.format('%d', number) end

-- A log entry's header is "token previous-token stamp payload-field verdicts".
local function parse_header(header)
  local token, previous, stamp, payload, verdicts = header:match('^(%S+) (%S+) (%S+) (%S+) (.*)$')
  return {token = token, previous = previous, stamp = tonumber(stamp), payload = payload}
end

local meta, log, chunks, receipts, old_receipts = unpack(KEYS)

local function receipt(field)
  return redis.call('HGET', receipts, field) or redis.call('HGET', old_receipts, field)
end

-- Whether entry `seq` of this model's history is the one with `token`.
local function in_history(incarnation, epoch, seq, token)
  local model = redis.call('HMGET', meta, 'incarnation', 'epoch', 'head', 'token')
  if model[1] ~= incarnation or model[2] ~= epoch then return false end
  if model[3] == seq then return model[4] == token end
  local following = redis.call('HGET', log, text(seq + 1))
  return following and parse_header(following).previous == token
end

-- An expired lease still holds until another worker takes it.
local function renew_lease(holder, lease_ms)
  if redis.call('HGET', meta, 'lease') ~= holder then return false end
  redis.call('HSET', meta, 'lease_until', text(now_ms() + lease_ms))
  return true
end

local function has_chunks(first_argument)
  for at = first_argument, #ARGV do
    if redis.call('HEXISTS', chunks, ARGV[at]) == 0 then return false end
  end
  return true
end
