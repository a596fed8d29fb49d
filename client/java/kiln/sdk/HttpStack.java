package kiln.sdk;

import java.io.IOException;

/** The app's HTTP client. Several of Kiln's threads may call it at once. */
public interface HttpStack {
  /** Makes the call, without following redirects. It throws unless a whole answer came. */
  void perform(HttpCall call) throws IOException;
}
