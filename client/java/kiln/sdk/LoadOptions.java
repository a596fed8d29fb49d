package kiln.sdk;

import java.util.ArrayList;
import java.util.List;

/** The fields are those of kiln_load_options. */
public final class LoadOptions {
  public enum Precision { AUTO, F32, F16, F16_FAST }

  public enum Cache { F16, INT8, F32 }

  /** Called on the loading thread. An exception cancels the load, which then throws it. */
  public interface Progress {
    void onProgress(long done, long total);
  }

  public Precision precision = Precision.AUTO;
  /** Cuts the graph at these tensors. */
  public String[] outputs = {};
  public boolean wantsLatest;
  public boolean takesBuckets;
  /** For a language model. */
  public int context;
  public Cache cache = Cache.F16;
  /** 0 means no end. */
  public double timeoutSeconds;
  public Progress progress;

  final List<Format> formats = new ArrayList<>();

  /** The format of the input with that name, to be changed in place. */
  public Format input(String name) {
    return formatOf(false, name);
  }

  public Format input(int index) {
    return input(Integer.toString(index));
  }

  public Format output(String name) {
    return formatOf(true, name);
  }

  public Format output(int index) {
    return output(Integer.toString(index));
  }

  private Format formatOf(boolean isOutput, String tensor) {
    for (Format format : formats) {
      if (format.isOutput == isOutput && format.tensor.equals(tensor)) return format;
    }
    Format format = new Format(isOutput, tensor);
    formats.add(format);
    return format;
  }
}
