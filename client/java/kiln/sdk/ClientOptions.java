package kiln.sdk;

import java.io.File;

/** The fields are those of kiln_client_options. Null means that one is not given. */
public final class ClientOptions {
  /** An https:// URL. */
  public String server;
  /** A folder that only this app can write, such as one in its noBackupFilesDir. */
  public File cacheDir;
  public long cacheBytes;
  public File bundle;
  public String pinnedKeys;
  public String token;
  public boolean insecure;
  public String deviceId;
  public boolean sendsReports;
  public boolean switchesManually;
  public String filesUrl;
  public HttpStack http = new UrlConnectionStack();

  public ClientOptions(String server, File cacheDir) {
    this.server = server;
    this.cacheDir = cacheDir;
  }
}
