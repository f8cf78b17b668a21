-- The rules of the lock, step for step those of transition.ts, where the reasons are given.

local WAITER_TTL, IDLE_WAITER_TTL, OFFER_BUDGET = 1500, 18000, 64

local function setAside(lock, id, permits, expires)
  return addHolder(lock, id, {
    permits = permits, phase = 'offered', token = '0', since = now, expires = expires, label = '',
  })
end

local function grant(lock, holder, floor, label)
  raiseTop(lock, math.max(nowMicros, lock.top + 1, floor + 1))
  holder.phase, holder.token, holder.since, holder.label = 'held', whole(lock.top), now, label
end

local function extend(lock, id, lease)
  local holder = edit(lock, 'h:' .. id)
  holder.expires = watch(lock.header, math.max(holder.expires, now + lease))
end

local function dequeue(lock, name)
  local header, waiter = lock.header, find(lock, name)
  if not waiter then return end
  header.waiting = header.waiting - waiter.callers
  unlink(lock, header.queue, name)
end

local function offerTo(lock, id, waiter, aliveUntil)
  local early = waiter.early
  local holder = setAside(lock, id, waiter.permits, math.min(aliveUntil, early and now + early.lease or NEVER))
  if not early then return hint(lock, 'wake', id) end
  grant(lock, holder, 0, early.label)
  hint(lock, 'granted', id, ' ' .. holder.token .. ' ' .. whole(early.askedAt))
end

local function offer(lock)
  local header, budget = lock.header, OFFER_BUDGET
  while header.queue.first do
    local name = header.queue.first
    local id, waiter = name:sub(3), find(lock, name)
    local pulse = find(lock, 'p:' .. clientOf(id))
    if pulse and not admits(header, waiter.permits) then return true end
    if budget == 0 then return false end
    budget = budget - 1
    dequeue(lock, name)
    if pulse then offerTo(lock, id, waiter, math.min(pulse.expires, now + WAITER_TTL)) end
  end
  return true
end

-- The entry "idle" lists the clients whose pulses may be long, so that a roll call need not walk past the holders.
local function noteIdle(lock, client, expires)
  local idle = lock.header.hasIdle and edit(lock, 'idle') or put(lock, 'idle', {})
  for other, time in pairs(idle) do
    if time < now then idle[other] = nil end
  end
  idle[client], lock.header.hasIdle = expires, true
end

local function rollCall(lock)
  local header, limit = lock.header, now + WAITER_TTL
  lock.holdersChanged = false
  if not header.hasIdle then return end
  for client in pairs(find(lock, 'idle')) do
    local pulse = find(lock, 'p:' .. client)
    if pulse and pulse.expires > limit then
      mark(lock, 'p:' .. client, limit)
      if header.queue.first then hint(lock, 'wake', client .. '.0') end
    end
  end
  header.hasIdle = nil
  put(lock, 'idle', false)
end

local function keepPlace(lock, name, request)
  local header = lock.header
  local join = request.returning and prepend or append
  local waiter = edit(lock, name) or join(lock, header.queue, name, { callers = 0 })
  header.waiting = header.waiting + request.callers - waiter.callers
  waiter.permits, waiter.callers = request.permits, request.callers
  waiter.early = request.askedAt and { askedAt = request.askedAt, lease = request.lease, label = request.label }
  if waiter.early then raiseTop(lock, tokenFloor) end
end

local function enterOrWait(lock, id, request)
  local header, permits, callers = lock.header, request.permits, request.callers
  local holds = find(lock, 'h:' .. id)
  local place = header.queue.first and not holds and find(lock, 'w:' .. id)
  local admitted = not holds and admits(header, permits)
  local isFirst = not header.queue.first or (request.returning and not place)
  if admitted and isFirst then holds = setAside(lock, id, permits, now + request.lease) end
  local queues = callers > 0 and not holds
  local onlyQueueBlocks = admitted and not isFirst
  local callsRoll = onlyQueueBlocks or lock.holdersChanged
  local idle = queues and request.idle and not callsRoll

  if callers > 0 and (queues or header.queue.first) then
    local client = clientOf(id)
    local pulse = find(lock, 'p:' .. client)
    pulse = pulse and pulse.expires or 0
    local unchanged = place and place.permits == permits and place.callers == callers
    if idle and unchanged and pulse > now + IDLE_WAITER_TTL / 2 then return IDLE_WAITER_TTL / 3 end

    if queues then keepPlace(lock, 'w:' .. id, request) end
    pulse = math.max(pulse, now + (idle and IDLE_WAITER_TTL or WAITER_TTL))
    mark(lock, 'p:' .. client, pulse)
    if idle then noteIdle(lock, client, pulse) end
  end
  if callsRoll then rollCall(lock) end
  if idle then return IDLE_WAITER_TTL / 3 end
  return (onlyQueueBlocks or request.idle) and WAITER_TTL / 4 or WAITER_TTL
end

local function takeOver(lock, id, request)
  local source = find(lock, 'h:' .. request.resume)
  if not source or not source.handedOff or find(lock, 'h:' .. id) then return end
  removeHolder(lock, 'h:' .. request.resume)
  dequeue(lock, 'w:' .. id)
  setAside(lock, id, source.permits, now + request.lease)
  lock.shortened = true
end

local function acquire(lock, id, request, settled)
  local header, longestSleep = lock.header, WAITER_TTL
  if header.barredUntil and find(lock, 'b:' .. id) then return -WAITER_TTL end
  if request.resume then takeOver(lock, id, request) else longestSleep = enterOrWait(lock, id, request) end

  local holder = find(lock, 'h:' .. id)
  if holder and holder.phase == 'offered' then
    grant(lock, holder, tokenFloor, request.label)
    holder.expires = 0
  end
  if not holder or holder.phase ~= 'held' then
    return settled and -math.min(header.sweepAt - now + 1, longestSleep) or 0
  end
  extend(lock, id, request.lease)
  return tonumber(holder.token)
end

local function acquireOnTerms(lock, id, terms, settled)
  local lease, callers, flags, askedAt, permits, label = match(terms, '^(%d+) (%d+) (%a*) (%d*) (%d+) (.*)')
  return acquire(lock, id, {
    lease = tonumber(lease), callers = tonumber(callers), permits = tonumber(permits), label = label,
    askedAt = tonumber(askedAt), idle = flags == 'i' or flags == 'ir', returning = flags == 'r' or flags == 'ir',
  }, settled)
end

local function resume(lock, fields, _, settled)
  local id, source, lease, label = match(fields, '^(%S+) (%S*) (%d+) (.*)')
  return acquire(lock, id, { resume = source, lease = tonumber(lease), label = label }, settled)
end

local function renew(lock, fields)
  local id, token, permits, lease, restore, label = match(fields, '^(%S+) (%d+) (%d+) (%d+) (%d) (.*)')
  permits = tonumber(permits)
  local holder = find(lock, 'h:' .. id)
  if not holder and restore == '1' and not find(lock, 'b:' .. id) then
    dequeue(lock, 'w:' .. id)
    holder = setAside(lock, id, permits, now + lease)
    holder.phase, holder.token, holder.label = 'restored', token, label
  end
  if not holder or (holder.phase ~= 'held' and holder.phase ~= 'restored') then return 0 end

  local reply = holder.phase == 'held' and tonumber(holder.token) or 0
  if lease ~= '0' then extend(lock, id, lease) end
  raiseTop(lock, tonumber(token))
  if tonumber(token) > tonumber(holder.token) then
    edit(lock, 'h:' .. id)
    holder.token, holder.since, holder.label = token, math.min(now, math.floor(token / 1000)), label
  end
  if permits > holder.permits then
    countHolder(lock, holder.permits, -1)
    countHolder(lock, permits, 1)
    edit(lock, 'h:' .. id).permits = permits
    offer(lock)
  end
  return reply
end

local function release(lock, fields)
  local id, token, keep, bar, handOff = match(fields, '^(%S+) (%d+) (%d*) ?(%d*) ?(%d?)')
  keep, bar, handOff = tonumber(keep) or 0, tonumber(bar) or 0, handOff == '1'
  local header, holder = lock.header, find(lock, 'h:' .. id)
  local phase = holder and holder.phase
  local reply = (phase == 'held' or phase == 'kept') and tonumber(holder.token) or 0
  -- No id both holds and waits.
  if not holder then dequeue(lock, 'w:' .. id) end
  raiseTop(lock, tonumber(token))
  if bar > 0 then
    mark(lock, 'b:' .. id, now + bar)
    header.barredUntil = math.max(header.barredUntil or 0, now + bar)
  end

  local keeps = phase == 'held' and keep > 0 and not (handOff and tonumber(holder.token) > tonumber(token))
  if keeps then
    holder.phase, holder.expires, holder.handedOff = 'kept', watch(header, now + keep), handOff or nil
    lock.shortened, lock.holdersChanged = true, true
  elseif holder and phase ~= 'kept' then
    removeHolder(lock, 'h:' .. id)
  end
  -- A replayed hand-off writes again, because WAIT covers only the writes of its own connection.
  if keeps or (handOff and phase == 'kept') then edit(lock, 'h:' .. id) end
  offer(lock)
  if keeps and header.queue.first then hint(lock, 'wake', header.queue.first:sub(3)) end
  return reply
end

local function revoke(lock, id)
  if not find(lock, 'h:' .. id) then return 0 end
  evictHolder(lock, 'h:' .. id)
  hint(lock, 'revoked', id)
  offer(lock)
  return 1
end

local function inspect(lock)
  -- A write that changes nothing, so that a probe finds out if the server takes none.
  if lock.form == 'none' then write('DEL', lock.key) end
  local reply, name, budget = { lock.header.waiting, now }, lock.header.timed.first, WALK_BUDGET
  while name do
    -- For a user who may not run HSCAN, the script reads all of a large lock.
    if budget == 0 and lock.stored and not redis.pcall('HSCAN', lock.key, '0', 'COUNT', '1').err then
      leave('inspections', { position, lock.key })
      return { lock.header.waiting, now }
    end
    local entry = find(lock, name)
    if entry.phase then
      reply[#reply + 1] = name
      reply[#reply + 1] = cjson.encode(entry)
    end
    name, budget = entry.next, budget - 1
  end
  return reply
end

local steps = {
  a = acquireOnTerms, A = acquireOnTerms, u = resume, n = renew, r = release, R = release, v = revoke, i = inspect,
}

local function transition(lock, kind, fields, terms)
  local header = lock.header
  if now > header.sweepAt and not lock.swept then sweep(lock) end
  local reply = steps[kind](lock, fields, terms, offer(lock) and not header.pass)
  if lock.holdersChanged or not header.queue.first then rollCall(lock) end
  return reply
end
