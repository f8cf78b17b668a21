-- The rules of the lock, step for step those of transition.ts, where the reasons are given.

local WAITER_TTL, OFFER_BUDGET = 1500, 64

local function clientOf(id)
  return match(id, '^[^.]*')
end

-- pcall, because an ACL may deny the channel. Waiters then find out by asking again.
local function hint(lock, kind, id)
  redis.pcall('PUBLISH', channelPrefix .. clientOf(id), kind .. ' ' .. id .. ' ' .. lock.key)
end

local function setAside(lock, id, permits, expires)
  return addHolder(lock, id, {
    permits = permits, phase = 'offered', token = '0', since = now, expires = expires, label = '',
  })
end

local function dequeue(lock, name)
  local header = lock.header
  header.waiting = header.waiting - find(lock, name).callers
  unlink(lock, header.queue, name)
end

local function offer(lock)
  local header, budget = lock.header, OFFER_BUDGET
  while header.queue.first do
    local name = header.queue.first
    local id, permits = name:sub(3), find(lock, name).permits
    local pulse = find(lock, 'p:' .. clientOf(id))
    if pulse and not admits(header, permits) then return true end
    if budget == 0 then return false end
    budget = budget - 1
    dequeue(lock, name)
    if pulse then
      setAside(lock, id, permits, pulse.expires)
      hint(lock, 'wake', id)
    end
  end
  return true
end

local function acquire(lock, id, terms, settled)
  local lease, callers, permits, label = match(terms, '^(%d+) (%d+) (%d+) (.*)')
  callers, permits = tonumber(callers), tonumber(permits)
  local header = lock.header
  if header.barredUntil and find(lock, 'b:' .. id) then return -WAITER_TTL end
  local holder = find(lock, 'h:' .. id)
  if not holder then
    if not header.queue.first and admits(header, permits) then
      holder = setAside(lock, id, permits, now + lease)
    elseif callers > 0 then
      local waiter = edit(lock, 'w:' .. id) or append(lock, header.queue, 'w:' .. id, { callers = 0 })
      header.waiting = header.waiting + callers - waiter.callers
      waiter.permits, waiter.callers = permits, callers
    end
  end
  if callers > 0 and header.queue.first then mark(lock, 'p:' .. clientOf(id), now + WAITER_TTL) end

  if holder and holder.phase == 'offered' then
    raiseTop(lock, math.max(nowMicros, lock.top + 1, tokenFloor + 1))
    holder.phase, holder.token, holder.since, holder.expires, holder.label = 'held', whole(lock.top), now, 0, label
  end
  if not holder or holder.phase ~= 'held' then
    return settled and -math.min(header.sweepAt - now + 1, WAITER_TTL) or 0
  end
  edit(lock, 'h:' .. id).expires = watch(header, math.max(holder.expires, now + lease))
  return tonumber(holder.token)
end

local function renew(lock, fields)
  local id, token, permits, lease, restore, label = match(fields, '^(%S+) (%d+) (%d+) (%d+) (%d) (.*)')
  permits = tonumber(permits)
  local header, holder = lock.header, find(lock, 'h:' .. id)
  if not holder and restore == '1' and not find(lock, 'b:' .. id) then
    if find(lock, 'w:' .. id) then dequeue(lock, 'w:' .. id) end
    holder = addHolder(lock, id, {
      permits = permits, phase = 'restored', token = token, since = now, expires = now + lease, label = label,
    })
  end
  if not holder or (holder.phase ~= 'held' and holder.phase ~= 'restored') then return 0 end

  local reply = holder.phase == 'held' and tonumber(holder.token) or 0
  if lease ~= '0' then edit(lock, 'h:' .. id).expires = watch(header, math.max(holder.expires, now + lease)) end
  raiseTop(lock, tonumber(token))
  if tonumber(token) > tonumber(holder.token) then
    edit(lock, 'h:' .. id)
    holder.token, holder.since, holder.label = token, math.min(now, math.floor(token / 1000)), label
  end
  if permits > holder.permits then
    countHolder(header, holder.permits, -1)
    countHolder(header, permits, 1)
    edit(lock, 'h:' .. id).permits = permits
    offer(lock)
  end
  return reply
end

local function release(lock, fields)
  local id, token, keep, bar = match(fields, '^(%S+) (%d+) (%d*) ?(%d*)')
  keep, bar = tonumber(keep) or 0, tonumber(bar) or 0
  local header, holder = lock.header, find(lock, 'h:' .. id)
  local phase = holder and holder.phase
  local reply = (phase == 'held' or phase == 'kept') and tonumber(holder.token) or 0
  if find(lock, 'w:' .. id) then dequeue(lock, 'w:' .. id) end
  raiseTop(lock, tonumber(token))
  if bar > 0 then
    mark(lock, 'b:' .. id, now + bar)
    header.barredUntil = math.max(header.barredUntil or 0, now + bar)
  end

  local keeps = phase == 'held' and keep > 0
  if keeps then
    edit(lock, 'h:' .. id).phase = 'kept'
    holder.expires, lock.shortened = watch(header, now + keep), true
  elseif holder and phase ~= 'kept' then
    removeHolder(lock, 'h:' .. id)
  end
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
  local reply = { lock.header.waiting }
  local name = lock.header.timed.first
  while name do
    local entry = find(lock, name)
    if entry.phase == 'offered' then
      reply[1] = reply[1] + 1
    elseif entry.phase then
      reply[#reply + 1] = {
        name:sub(3), entry.permits, tonumber(entry.token), now - entry.since, entry.expires - now, entry.label,
      }
    end
    name = entry.next
  end
  return reply
end

local steps = { a = acquire, A = acquire, n = renew, r = release, R = release, v = revoke, i = inspect }

local function transition(lock, kind, fields, terms)
  if now > lock.header.sweepAt then sweep(lock) end
  return steps[kind](lock, fields, terms, offer(lock))
end
