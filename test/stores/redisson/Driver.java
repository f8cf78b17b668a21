import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import org.redisson.Redisson;
import org.redisson.api.RAtomicLong;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/**
 * A Java service that uses Redisson's RLock as it is told. Its arguments are "single" or "cluster", the URL and
 * the watchdog's lease. It reads lines of "id, command, lock name, argument" and answers "id, result", with tabs.
 */
public class Driver {
  private static RedissonClient redisson;

  public static void main(String[] args) throws Exception {
    Config config = new Config().setLockWatchdogTimeout(Long.parseLong(args[2])).setNettyThreads(2);
    if (args[0].equals("cluster")) {
      config.useClusterServers().addNodeAddress(args[1]).setMasterConnectionMinimumIdleSize(2);
    } else {
      config.useSingleServer().setAddress(args[1]).setConnectionMinimumIdleSize(2);
    }
    redisson = Redisson.create(config);
    System.out.println("ready");

    // An RLock belongs to a thread.
    ExecutorService thread = Executors.newSingleThreadExecutor();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = input.readLine()) != null; ) {
      String[] words = line.split("\t", -1);
      thread.execute(() -> {
        Object result;
        try {
          result = run(words[1], redisson.getLock(words[2]), words[3]);
        } catch (Exception error) {
          result = error.getClass().getSimpleName();
        }
        System.out.println(words[0] + "\t" + result);
      });
    }
    System.exit(0);
  }

  private static Object run(String command, RLock lock, String argument) throws Exception {
    switch (command) {
      case "tryLock":
        return lock.tryLock(Long.parseLong(argument), TimeUnit.MILLISECONDS);
      case "lockFor":
        lock.lock(Long.parseLong(argument), TimeUnit.MILLISECONDS);
        return true;
      case "unlock":
        lock.unlock();
        return true;
      case "lockAsync":
        lock.lockAsync(Long.parseLong(argument)).get();
        return true;
      case "unlockAsync":
        lock.unlockAsync(Long.parseLong(argument)).get();
        return true;
      case "forceUnlock":
        return lock.forceUnlock();
      case "isLocked":
        return lock.isLocked();
      case "increment":
        for (String pause : argument.split(",")) increment(lock, Long.parseLong(pause));
        return true;
      case "incrementUnlocked":
        incrementUnlocked(lock, Long.parseLong(argument));
        return true;
      default:
        throw new IllegalArgumentException(command);
    }
  }

  private static void increment(RLock lock, long pause) throws InterruptedException {
    lock.lock();
    try {
      incrementUnlocked(lock, pause);
    } finally {
      lock.unlock();
    }
  }

  private static void incrementUnlocked(RLock lock, long pause) throws InterruptedException {
    RAtomicLong counter = redisson.getAtomicLong(lock.getName() + ":counter");
    long read = counter.get();
    Thread.sleep(pause);
    counter.set(read + 1);
  }
}
