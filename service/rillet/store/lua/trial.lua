#!lua flags=allow-oom
-- Returns how many workers have died on the subject, and whether the caller may go on.
local step, incarnation, subject, holder, mark_ms = unpack(ARGV, 1, 5)
local model = redis.call('HMGET', meta, 'incarnation', 'marks', 'confirmed', 'epoch', 'trimmed')
-- Whoever begins finds out for themselves that the model is gone.
if model[1] ~= incarnation then return {0, (step == 'load' or step == 'entry') and 1 or 0} end
local marks, confirmed, now = cjson.decode(model[2] or '{}'), tonumber(model[3] or 0), now_ms()

-- Workers that began together and died together, as in a power cut, count as one death.
local dead, deaths, running, last_death = {}, 0, 0, 0
for other, mark in pairs(marks) do
  if other ~= holder and mark.subject == subject then
    if mark.ends > now then
      running = running + 1
    else
      dead[#dead + 1], last_death = other, math.max(last_death, mark.ends)
      deaths = math.max(deaths, mark.try)
    end
  end
end

local own = {subject = subject, try = marks[holder] and marks[holder].try or deaths + 1, ends = now + mark_ms}
if step == 'load' then
  local over = deaths - ARGV[6]
  local pause = math.min(ARGV[7] * 2 ^ over, tonumber(ARGV[8]))
  if over >= 0 and (running > 0 or now < last_death + pause) then return {deaths, 0} end
elseif step == 'entry' then
  if model[4] ~= ARGV[8] then return {-1, 0} end
  if confirmed >= tonumber(ARGV[7]) then return {0, 1} end
  if running > 0 then return {0, 0} end
  if deaths >= tonumber(ARGV[6]) then return {deaths, 0} end
elseif step == 'renew' then
  own = marks[holder] and own
else
  own = nil
end
local is_allowed = 1
if step == 'confirm' then
  local seq = tonumber(ARGV[7])
  local header = header_at(seq)
  -- An entry that has been trimmed is in a checkpoint, and so was confirmed or skipped.
  if model[4] == ARGV[6] and (header and header.token == subject or tonumber(model[5]) >= seq) then
    redis.call('HSET', meta, 'confirmed', text(math.max(confirmed, seq)))
  else
    is_allowed = 0
  end
end
if step == 'confirm' or step == 'finish' then
  for _, other in ipairs(dead) do marks[other] = nil end
end
marks[holder] = own
if next(marks) then
  redis.call('HSET', meta, 'marks', cjson.encode(marks))
else
  redis.call('HDEL', meta, 'marks')
end
return {deaths, is_allowed}
