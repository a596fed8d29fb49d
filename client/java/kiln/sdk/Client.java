package kiln.sdk;

import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.LongFunction;

/** Gets models from a server by name: kiln/client.h. Any thread may call, but calls block. */
public final class Client implements AutoCloseable {
  private final ReadWriteLock lock = new ReentrantReadWriteLock();
  private long handle;

  /** Nothing connects until the first load. */
  public Client(ClientOptions options) {
    handle = Native.openClient(options);
  }

  public Model load(String name) {
    return load(name, new LoadOptions());
  }

  /** Interrupting the thread cancels it, as Kotlin's runInterruptible does. */
  public Model load(String name, LoadOptions options) {
    Format[] formats = options.formats.toArray(new Format[0]);
    Loading loading = new Loading(options.progress);
    try {
      long model = whileOpen(client -> Native.load(client, name, options, formats, loading));
      return loading.finish(new Model(model));
    } finally {
      loading.end();
    }
  }

  /** Looks for news now, in the background. */
  public void refresh() {
    whileOpen(client -> {
      Native.refresh(client);
      return null;
    });
  }

  /** Waits for the background, and says whether it has kept a new plan or version. */
  public boolean awaitRefresh(double timeoutSeconds) {
    return whileOpen(client -> Native.awaitRefresh(client, timeoutSeconds));
  }

  /** Makes later loads take the version that is ready, and says whether there was one. */
  public boolean switchVersion(String name) {
    return whileOpen(client -> Native.switchVersion(client, name));
  }

  /** What the latest load of the name gave. */
  public Release release(String name) {
    return whileOpen(client -> Native.release(client, name));
  }

  /** Tells the server that, with the time that a run takes. */
  public void report(String name, double latencyMicros) {
    whileOpen(client -> {
      Native.report(client, name, latencyMicros);
      return null;
    });
  }

  /** Waits for the calls under way. Its models run on. */
  @Override
  public void close() {
    Lock alone = lock.writeLock();
    alone.lock();
    try {
      Native.freeClient(handle);
      handle = 0;
    } finally {
      alone.unlock();
    }
  }

  private <T> T whileOpen(LongFunction<T> call) {
    Lock shared = lock.readLock();
    shared.lock();
    try {
      if (handle == 0) throw new IllegalStateException("the client is closed");
      return call.apply(handle);
    } finally {
      shared.unlock();
    }
  }
}
