#!lua flags=allow-oom
-- Applies a batch of operations. allow-oom lets holders renew and release on a full server.
--
-- KEYS[i]   the key of operation i
-- ARGV[1]   a letter for each operation
-- ARGV[2]   a JSON array with the fields of each operation
-- ARGV[3]   the largest token that the caller knows of
-- ARGV[4]   the prefix of the clients' channels
-- ARGV[5]   present in a Cluster
--
--               fields                                  reply
-- a  acquire    id lease callers permits label          the token, or minus the time after which to ask again
-- A  acquire    id, and the rest as in the last a       the same
-- n  renew      id token permits lease restore label    the grant's stored token, or 0 if it is not held
-- r  release    id token keep bar                       the same
-- R  release    id token, and no keep or bar            the same, or 1 for the token that was given
-- v  revoke     id                                      1 if there was such a grant, or 0
-- i  inspect                                            { waiting, { id, permits, token, age, remaining, label }... }
-- j  advance    version ttl value                       { version, value, now }
--
-- The reply to an operation that failed is a string that says why.

local call, match, byte = redis.call, string.match, string.byte
local keys, kinds, operations = KEYS, ARGV[1], cjson.decode(ARGV[2])
local tokenFloor, channelPrefix = tonumber(ARGV[3]), ARGV[4]
local ACQUIRE, ACQUIRE_ALIKE, RENEW, PLAIN_RELEASE = byte('aAnR', 1, 4)

local time = call('TIME')
local nowMicros = time[1] * 1000000 + time[2]
local now = math.floor(nowMicros / 1000)

-- The locks that the rules have read in this batch, by key.
local opened = {}
local replies = {}

-- Lua would print only 14 digits.
local function whole(number)
  return string.format('%d', number)
end

-- A function, so that a batch of uncontended locks does not pay for defining the rules.
local function loadRules()
  --#include state.lua
  --#include rules.lua
  --#include record.lua

  return function(kind, key, fields, terms)
    if kind == 'j' then return advance(key, fields) end
    opened[key] = opened[key] or openLock(key)
    return transition(opened[key], kind, fields, terms)
  end, saveLock
end

--#include solo.lua

-- The next token comes from the clock, so the shortcuts are safe only once it has passed every known token.
local shortcuts = tokenFloor < nowMicros
local applyRules, saveLock, terms
local releasedUpTo = 0

for i = 1, #keys do
  local kind, key, fields = byte(kinds, i), keys[i], operations[i]
  if kind == ACQUIRE then
    fields, terms = match(fields, '^(%S+) (.*)')
  elseif kind == PLAIN_RELEASE and shortcuts and i > releasedUpTo then
    releasedUpTo = (kinds:find('[^R]', i) or #keys + 1) - 1
    -- In a slot that is being migrated, a script cannot touch a key again once it has deleted it.
    if releasedUpTo == #keys or not ARGV[5] then releaseSolos(i, releasedUpTo) end
  end

  local reply = replies[i]
  if not reply and shortcuts and not opened[key] then
    if kind == ACQUIRE or kind == ACQUIRE_ALIKE then
      reply = acquireSolo(key, fields, terms)
    elseif kind == RENEW then
      reply = renewSolo(key, fields)
    end
  end
  if not reply then
    if not applyRules then applyRules, saveLock = loadRules() end
    local ok, outcome = pcall(applyRules, kinds:sub(i, i), key, fields, terms)
    reply = ok and outcome or type(outcome) == 'table' and outcome.err or tostring(outcome)
  end
  replies[i] = reply
end

for _, lock in pairs(opened) do saveLock(lock) end
return replies
