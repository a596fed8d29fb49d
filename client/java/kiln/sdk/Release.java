package kiln.sdk;

/** What a name runs. The fields are those of kiln_release. */
public final class Release {
  public final int version;
  /** What {@link Client#switchVersion} would take, or 0. */
  public final int readyVersion;
  public final boolean isFallback;
  public final boolean isProven;
  public final String plan;
  public final String warning;

  Release(int version, int readyVersion, boolean isFallback, boolean isProven, String plan,
      String warning) {
    this.version = version;
    this.readyVersion = readyVersion;
    this.isFallback = isFallback;
    this.isProven = isProven;
    this.plan = plan;
    this.warning = warning;
  }
}
