package kiln.sdk;

/** The progress and the cancellation of one load, on the thread that made it. */
final class Loading {
  private final LoadOptions.Progress progress;
  private final Watch watch;
  private long cancellation = Native.newCancellation();
  private RuntimeException failure;

  Loading(LoadOptions.Progress progress) {
    this.progress = progress;
    Thread loader = Thread.currentThread();
    watch = new Watch(() -> {
      if (loader.isInterrupted()) cancel();
    });
  }

  void onProgress(long done, long total) {
    try {
      if (progress != null && failure == null) progress.onProgress(done, total);
    } catch (RuntimeException thrown) {
      failure = thrown;
      cancel();
    }
  }

  // A cancellation may come too late to end the load.
  Model finish(Model model) {
    if (failure != null) model.close();
    return model;
  }

  // Throws what the app's callback did.
  synchronized void end() {
    watch.end();
    Native.freeCancellation(cancellation);
    cancellation = 0;
    if (failure != null) throw failure;
  }

  private synchronized void cancel() {
    if (cancellation != 0) Native.cancel(cancellation);
  }
}
