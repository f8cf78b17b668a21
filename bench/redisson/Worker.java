import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import org.redisson.Redisson;
import org.redisson.api.RBucket;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;
import org.redisson.config.Config;

/** Redisson's counterpart of worker.mjs, with a thread for each caller, as in a Spring service. */
public class Worker {
  static final ExecutorService threads = Executors.newCachedThreadPool();
  static final AtomicLong sequence = new AtomicLong();
  static RedissonClient redisson;

  public static void main(String[] args) throws Exception {
    Config config = new Config();
    config.useSingleServer().setAddress(args[0]);
    redisson = Redisson.create(config);
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = input.readLine()) != null; ) {
      Map<String, String> settings = new HashMap<>();
      for (String pair : line.split("&")) settings.put(pair.split("=")[0], pair.split("=")[1]);
      System.out.println(run(settings));
    }
    System.exit(0);
  }

  static String run(Map<String, String> settings) throws Exception {
    boolean contended = settings.get("keys").equals("one");
    double readShare = Double.parseDouble(settings.get("reads"));
    RBucket<String> counter = redisson.getBucket("counter", StringCodec.INSTANCE);
    AtomicLong calls = new AtomicLong(), writes = new AtomicLong();
    long end = System.nanoTime() + Long.parseLong(settings.get("ms")) * 1_000_000;

    List<Callable<Void>> callers = new ArrayList<>();
    for (int i = 0; i < Integer.parseInt(settings.get("callers")); i++) {
      callers.add(() -> {
        while (System.nanoTime() < end) {
          boolean reads = ThreadLocalRandom.current().nextDouble() < readShare;
          RLock lock =
              reads ? redisson.getReadWriteLock("hot-rw").readLock()
              : readShare > 0 ? redisson.getReadWriteLock("hot-rw").writeLock()
              : redisson.getLock(contended ? "hot" : "key:" + sequence.incrementAndGet());
          lock.lock();
          if (contended) {
            long value = Long.parseLong(counter.get());
            if (!reads) {
              counter.set(Long.toString(value + 1));
              writes.incrementAndGet();
            }
          }
          lock.unlock();
          if (System.nanoTime() < end) calls.incrementAndGet();
        }
        return null;
      });
    }
    for (Future<Void> caller : threads.invokeAll(callers)) caller.get();
    return "{\"calls\":" + calls + ",\"writes\":" + writes + ",\"ms\":" + settings.get("ms") + "}";
  }
}
