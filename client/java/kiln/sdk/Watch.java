package kiln.sdk;

import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;

/** Runs a check every so often, on a thread of its own, until it is ended. */
final class Watch {
  private static final long PERIOD_MILLIS = 100;

  private final ScheduledExecutorService thread = Executors.newSingleThreadScheduledExecutor();

  Watch(Runnable check) {
    thread.scheduleWithFixedDelay(check, PERIOD_MILLIS, PERIOD_MILLIS, TimeUnit.MILLISECONDS);
  }

  void end() {
    thread.shutdown();
  }
}
