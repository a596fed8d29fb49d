package kiln.sdk;

import java.io.IOException;
import java.io.InterruptedIOException;
import java.net.SocketTimeoutException;
import java.util.LinkedHashMap;
import java.util.Map;

/** One request for an {@link HttpStack}: kiln_http_call. */
public final class HttpCall {
  /** "GET" or "POST". */
  public final String method;
  public final String url;
  public final Map<String, String> headers = new LinkedHashMap<>();
  public final byte[] body;
  public final int connectTimeoutMillis;

  // 0 once the stack has returned.
  private long handle;

  HttpCall(long handle, String method, String url, String[] lines, byte[] body, double timeout) {
    this.handle = handle;
    this.method = method;
    this.url = url;
    for (String line : lines) {
      String[] parts = line.split(": ", 2);
      headers.put(parts[0], parts[1]);
    }
    this.body = body;
    this.connectTimeoutMillis = (int) Math.ceil(timeout * 1000);
  }

  /**
   * Takes each piece of the answer's body in turn, whatever its status, and at least one, which may
   * be empty. Call it on the thread of {@link HttpStack#perform}. If it gives false, give up.
   */
  public synchronized boolean receive(int status, byte[] piece, int length) {
    if (length < 0 || length > piece.length) throw new IndexOutOfBoundsException("length");
    return handle != 0 && Native.receive(handle, status, piece, length);
  }

  /** Ask at least once a second while waiting, from any thread. If it gives false, give up. */
  public synchronized boolean isWanted() {
    return handle != 0 && Native.isWanted(handle);
  }

  // Gives what went wrong, or null.
  String performWith(HttpStack stack) {
    try {
      stack.perform(this);
      return null;
    } catch (IOException | RuntimeException failure) {
      // Android's streams clear the thread's flag, by which a load is cancelled.
      if (failure instanceof InterruptedIOException && !(failure instanceof SocketTimeoutException)) {
        Thread.currentThread().interrupt();
      }
      return failure.toString();
    } finally {
      synchronized (this) {
        handle = 0;
      }
    }
  }
}
