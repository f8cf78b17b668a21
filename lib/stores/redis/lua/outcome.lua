-- What a batch gives out besides its writes: replies, hints, and leftovers, which follow-up.ts finishes.

local FOREIGN = { err = 'a key under the lock prefix holds a value that this version cannot read' }
local hints, leftovers, position = {}, {}, 0

local function clientOf(id)
  return match(id, '^[^.]*')
end

local function hint(lock, kind, id, details)
  hints[#hints + 1] = { ARGV[4] .. clientOf(id), kind .. ' ' .. id .. (details or '') .. ' ' .. lock.name }
end

local function leave(kind, item)
  leftovers[kind] = leftovers[kind] or {}
  table.insert(leftovers[kind], item)
end

-- Runs the operation at position i. Gives its reply, or why it failed.
local function attempt(i, operation, ...)
  position = i
  local ok, outcome = pcall(operation, ...)
  return ok and outcome or type(outcome) == 'table' and outcome.err or tostring(outcome)
end

-- Hints go last, because one that tells of a grant must not leave unless the grant is stored.
local function finish(replies)
  for _, each in ipairs(hints) do
    -- Some servers let a script publish only in the slot of its keys, and an ACL may deny the channel.
    if type(redis.pcall('PUBLISH', each[1], each[2])) == 'table' then leave('hints', each) end
  end
  if next(leftovers) then replies[#replies + 1] = cjson.encode(leftovers) end
  return replies
end
