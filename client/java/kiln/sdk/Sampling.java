package kiln.sdk;

/** The fields are those of kiln_sampling. */
public final class Sampling {
  public float temperature = 1;
  public int topK;
  public float topP = 1;
  public long seed;
}
