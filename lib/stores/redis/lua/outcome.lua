-- What a batch gives out: writes, replies, hints, and leftovers, which follow-up.ts finishes.

local FOREIGN = { err = 'a key under the lock prefix holds a value that this version cannot read' }
local hints, leftovers = {}, {}
-- The place in the batch of the operation that is being applied.
local position
-- Whether the server has refused a write for a reason other than its memory, as a replica does.
local refused

-- Holders must renew and release on a full server too. Redis checks its memory only until a script has run a
-- write command, so after a refusal one that changes nothing goes first.
local function write(command, key, ...)
  local reply = redis.pcall(command, key, ...)
  if type(reply) == 'table' and reply.err then
    redis.pcall('HDEL', key, '')
    refused = true
    reply = call(command, key, ...)
    refused = false
  end
  -- What stops a write stops the first one, so later ones need no care.
  write = call
  return reply
end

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

-- Calls `apply` for each operation that has no reply yet. Gives an error for the whole batch if no write can be made.
local function applyEach(count, apply)
  local terms
  for index = 1, count do
    local kind, fields = kinds:sub(index, index), operations[index]
    if kind == 'a' then fields, terms = match(fields, '^(%S+) (.*)') end
    if not replies[index] then
      position = index
      local ok, outcome = pcall(apply, kind, fields, terms)
      replies[index] = ok and outcome or type(outcome) == 'table' and outcome.err or tostring(outcome)
      if refused then return { err = replies[index] } end
    end
  end
end

-- Hints go last, because one that tells of a grant must not leave unless the grant is stored.
local function finish()
  for _, each in ipairs(hints) do
    -- Some servers let a script publish only in the slot of its keys, and an ACL may deny the channel.
    if type(redis.pcall('PUBLISH', each[1], each[2])) == 'table' then leave('hints', each) end
  end
  if next(leftovers) then replies[#replies + 1] = cjson.encode(leftovers) end
  return replies
end
