-- Arguments: a file of requests (path, body length and body), a content type, a mean pause in ms.
local prepared, turn = {}, 0

function init(args)
  local file = assert(io.open(args[1], 'rb'))
  for path in file:lines() do
    local length = tonumber(file:read('*l'))
    local body = length > 0 and file:read(length) or nil
    prepared[#prepared + 1] = wrk.format(body and 'POST' or 'GET', path, {['Content-Type'] = args[2]}, body)
  end
  local pause_ms = tonumber(args[3])
  if pause_ms > 0 then
    delay = function() return math.floor(2 * pause_ms * math.random() + 0.5) end
  end
end

function request()
  turn = turn % #prepared + 1
  return prepared[turn]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"per_s": %f, "p50_ms": %f, "p99_ms": %f, "max_ms": %f, "requests": %d, "errors": %d}',
    summary.requests / summary.duration * 1e6, latency:percentile(50) / 1000,
    latency:percentile(99) / 1000, latency.max / 1000, summary.requests,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
