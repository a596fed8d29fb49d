package kiln.sdk;

import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.HttpURLConnection;
import java.net.URL;

/** The platform's own HTTP client, with its authorities and proxies. */
public final class UrlConnectionStack implements HttpStack {
  private static final int PIECE_BYTES = 64 << 10;

  @Override
  public void perform(HttpCall call) throws IOException {
    HttpURLConnection connection = (HttpURLConnection) new URL(call.url).openConnection();
    connection.setRequestMethod(call.method);
    connection.setConnectTimeout(call.connectTimeoutMillis);
    connection.setInstanceFollowRedirects(false);
    connection.setUseCaches(false);
    call.headers.forEach(connection::setRequestProperty);
    // Its reads cannot be interrupted, except by closing it.
    Watch watch = new Watch(() -> {
      if (!call.isWanted()) connection.disconnect();
    });
    try {
      exchange(connection, call);
    } finally {
      watch.end();
    }
  }

  private static void exchange(HttpURLConnection connection, HttpCall call) throws IOException {
    if (call.method.equals("POST")) {
      connection.setDoOutput(true);
      try (OutputStream request = connection.getOutputStream()) {
        request.write(call.body);
      }
    }
    int status = connection.getResponseCode();
    byte[] piece = new byte[PIECE_BYTES];
    long received = 0;
    try (InputStream answer =
        status < HttpURLConnection.HTTP_BAD_REQUEST
            ? connection.getInputStream()
            : connection.getErrorStream()) {
      for (int length = 0; length >= 0; length = answer == null ? -1 : answer.read(piece)) {
        received += length;
        if (call.receive(status, piece, length)) continue;
        connection.disconnect();
        throw new IOException("the call was given up");
      }
    }
    if (received < connection.getContentLengthLong()) throw new EOFException("it is cut short");
  }
}
