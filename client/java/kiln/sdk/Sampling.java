package kiln.sdk;

/** The fields are those of kiln_sampling. As it is made, it picks the likeliest token. */
public final class Sampling {
  public float temperature;
  public int topK;
  public float topP = 1;
  public long seed;
}
