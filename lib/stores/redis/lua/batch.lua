#!lua flags=allow-oom
-- Applies a batch of operations. allow-oom lets holders renew and release on a full server.
--
-- KEYS[i]   the key of operation i
-- ARGV[i]   operation i, and its reply:
--   a lease callers id permits label          the token, or minus the time after which to ask again
--   n id permits lease token restore label    the token that was stored for the grant, or 0
--   r id token keep bar                       the same
--   v id                                      1 if there was such a grant, or 0
--   i                                         { waiting, { id, permits, token, age, remaining, label }, ... }
--   j version ttl value                       { version, value, now }
-- then      the largest token that the caller has seen, and the prefix of the clients' channels
--
-- The reply to an operation that failed is a string that says why.

local call, match = redis.call, string.match
local count = #KEYS
local tokenFloor, channelPrefix = tonumber(ARGV[count + 1]), ARGV[count + 2]

local time = call('TIME')
local nowMicros = time[1] * 1000000 + time[2]
local now = math.floor(nowMicros / 1000)

-- Lua would print only 14 digits.
local function whole(number)
  return string.format('%d', number)
end

-- A function, so that a batch of uncontended locks does not pay for defining the rules.
local function loadRules()
  --#include state.lua
  --#include rules.lua
  --#include record.lua

  local opened = {}
  local function apply(key, operation)
    if operation:byte() == 106 then return advance(key, operation) end
    opened[key] = opened[key] or openLock(key)
    return transition(opened[key], operation)
  end
  return { opened = opened, apply = apply, save = saveLock }
end

--#include solo.lua

local rules
local replies = {}
for i = 1, count do
  local key, operation = KEYS[i], ARGV[i]
  local reply = not (rules and rules.opened[key]) and applySolo(key, operation)
  if not reply then
    rules = rules or loadRules()
    local ok, outcome = pcall(rules.apply, key, operation)
    reply = ok and outcome or type(outcome) == 'table' and outcome.err or tostring(outcome)
  end
  replies[i] = reply
end
if rules then
  for _, lock in pairs(rules.opened) do rules.save(lock) end
end
return replies
