package kiln.sdk;

/** A failure in the library. */
public final class KilnException extends RuntimeException {
  private static final long serialVersionUID = 1;

  public static final int CANCELLED = 1;
  public static final int INVALID_ARGUMENT = 3;
  public static final int DEADLINE_EXCEEDED = 4;
  public static final int NOT_FOUND = 5;
  public static final int FAILED_PRECONDITION = 9;
  public static final int ABORTED = 10;
  public static final int OUT_OF_RANGE = 11;
  public static final int UNAVAILABLE = 14;
  public static final int DATA_LOSS = 15;
  public static final int UNAUTHENTICATED = 16;
  public static final int DEVICE_LOST = 100;

  /** One of those in kiln/executor.h. */
  public final int code;

  KilnException(int code, String message) {
    super(message);
    this.code = code;
  }
}
