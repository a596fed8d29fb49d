import android.hardware.HardwareBuffer;
import java.io.File;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.List;
import kiln.sdk.Client;
import kiln.sdk.ClientOptions;
import kiln.sdk.Conversation;
import kiln.sdk.Format;
import kiln.sdk.Frame;
import kiln.sdk.KilnException;
import kiln.sdk.LoadOptions;
import kiln.sdk.Model;
import kiln.sdk.Sampling;

/**
 * Phone URL TOKEN FOLDER (run FRAME | image RGBA | chat | misuse), for java_test.py. It needs
 * assertions on.
 */
final class Phone {
  public static void main(String[] arguments) throws IOException {
    ClientOptions options = new ClientOptions(arguments[0], new File(arguments[2]));
    options.token = arguments[1];
    if (arguments[3].equals("run")) {
      runFrame(options, Files.readAllBytes(Paths.get(arguments[4])));
    } else if (arguments[3].equals("image")) {
      runImage(options, Files.readAllBytes(Paths.get(arguments[4])));
    } else if (arguments[3].equals("chat")) {
      chat(options);
    } else {
      misuse(options);
    }
  }

  private static LoadOptions forFrames(Format.FrameSource source) {
    LoadOptions load = new LoadOptions();
    Format format = load.input(0);
    format.frameSource = source;
    format.frameWidth = 320;
    format.frameHeight = 240;
    format.scale = new float[] {1 / 127.5f};
    format.offset = new float[] {-1};
    return load;
  }

  // Gives the last.
  private static byte[] saveOutputs(ClientOptions options, List<ByteBuffer> outputs)
      throws IOException {
    byte[] output = null;
    for (int i = 0; i < outputs.size(); ++i) {
      output = new byte[outputs.get(i).remaining()];
      outputs.get(i).get(output);
      Files.write(options.cacheDir.toPath().resolve("output" + i), output);
    }
    return output;
  }

  private static void runImage(ClientOptions options, byte[] rgba) throws IOException {
    LoadOptions load = forFrames(Format.FrameSource.HARDWARE_BUFFER);
    try (Client client = new Client(options); Model model = client.load("faces", load)) {
      assert client.release("faces").isProven && !client.release("faces").isFallback;
      HardwareBuffer buffer =
          new HardwareBuffer(256, 192, ByteBuffer.allocateDirect(rgba.length).put(rgba));
      Frame frame = Frame.ofHardwareBuffer(buffer);
      frame.rotation = 90;
      frame.letterbox = true;
      model.setFrame(0, frame);
      saveOutputs(options, model.run());

      buffer.close();
      fails(IllegalStateException.class, () -> model.setFrame(0, frame));
      fails(IllegalArgumentException.class, () -> Frame.ofHardwareBuffer("buffer"));
      assert fails(KilnException.class, () -> model.setFrame(0, Frame.ofExternalTexture(2, 2, 1)))
          .getMessage().contains("hardware-buffer, not gl-external");
      LoadOptions borrowing = forFrames(Format.FrameSource.EXTERNAL_TEXTURE);
      assert fails(KilnException.class, () -> client.load("faces", borrowing))
          .getMessage().contains("none is current on this thread");
    }
  }

  private static void runFrame(ClientOptions options, byte[] nv12) throws IOException {
    LoadOptions load = forFrames(Format.FrameSource.MEMORY);
    long[] left = {-1};
    load.progress = (done, total) -> left[0] = total - done;
    try (Client client = new Client(options); Model model = client.load("faces", load)) {
      assert left[0] == 0 && client.release("faces").isProven && !client.release("faces").isFallback;
      ByteBuffer bytes = ByteBuffer.allocateDirect(nv12.length).put(nv12);
      int luma = 256 * 192;
      Frame planes = new Frame(256, 192, new Frame.Plane(bytes.position(0), 256, 1),
          new Frame.Plane(bytes.position(luma), 256, 2),
          new Frame.Plane(bytes.position(luma + 1), 256, 2));
      byte[] before = null;
      for (Frame frame : List.of(planes, new Frame(256, 192, Frame.Order.NV12, bytes.position(0)))) {
        frame.rotation = 90;
        frame.letterbox = true;
        float[] toFrame = model.setFrame(0, frame);
        assert Math.abs(toFrame[1] - 256) < 1e-3 : Arrays.toString(toFrame);
        byte[] output = saveOutputs(options, model.run());
        assert before == null || Arrays.equals(before, output);
        before = output;
      }
      // The background calls the HTTP stack from a thread that Java did not start.
      client.refresh();
      assert !client.awaitRefresh(200);
    }
  }

  // Saves the 8 tokens that follow 1, 2, 3.
  private static void chat(ClientOptions options) throws IOException {
    LoadOptions load = new LoadOptions();
    load.context = 16;
    load.cache = LoadOptions.Cache.F32;
    load.precision = LoadOptions.Precision.F32;
    Conversation chat;
    try (Client client = new Client(options); Model model = client.load("llama", load)) {
      chat = model.startConversation();
    }
    int[] tokens = new int[8];
    tokens[0] = chat.feed(1, 2, 3);
    for (int i = 1; i < tokens.length; ++i) tokens[i] = chat.feed(tokens[i - 1]);
    Files.writeString(options.cacheDir.toPath().resolve("tokens"), Arrays.toString(tokens));
    assert chat.capacity == 16 && chat.length() == 10;

    chat.rewind(3);
    Sampling sampling = new Sampling();
    sampling.temperature = 100;
    sampling.topK = 1;
    assert chat.feed(sampling, tokens[0]) == tokens[1];
    float[] logits = chat.logits();
    for (float logit : logits) assert logit <= logits[tokens[1]];
    fails(KilnException.class, () -> chat.feed(logits.length));
    fails(KilnException.class, () -> chat.feed(new int[13]));
    fails(KilnException.class, () -> chat.rewind(-1));
    assert chat.length() == 4;
    chat.close();
    fails(IllegalStateException.class, chat::length);
  }

  private static void misuse(ClientOptions options) throws IOException {
    try (Client client = new Client(options)) {
      assert fails(KilnException.class, () -> client.load("absent")).code == KilnException.NOT_FOUND;
      fails(IllegalArgumentException.class, () -> client.load("faces\0"));
      fails(IllegalArgumentException.class, () -> client.load(null));
      LoadOptions importing = forFrames(Format.FrameSource.HARDWARE_BUFFER);
      String refusal = fails(KilnException.class, () -> client.load("faces", importing)).getMessage();
      assert refusal.contains("lacks EGL_ANDROID_get_native_client_buffer") : refusal;
      LoadOptions load = new LoadOptions();
      load.progress = (done, total) -> {
        throw new ArithmeticException();
      };
      fails(ArithmeticException.class, () -> client.load("faces", load));

      Model model = client.load("faces");
      assert Arrays.equals(model.inputs.get(0).shape, new long[] {1, 128, 128, 3});
      String face = "\uD83D\uDE00";
      assert fails(KilnException.class, () -> model.inputIndex(face)).getMessage().contains(face);
      fails(KilnException.class, model::run);
      ByteBuffer input = model.inputs.get(0).allocate();
      fails(KilnException.class, () -> model.setInput(0, input.slice(0, 8).order(input.order())));
      fails(IllegalArgumentException.class, () -> model.setInput(0, input.duplicate()));
      fails(IllegalArgumentException.class,
          () -> model.setInput(0, ByteBuffer.allocate(input.capacity()).order(input.order())));
      fails(KilnException.class, () -> model.setFrame(0, new Frame(2, 2, Frame.Order.I420, input)));
      model.setInput(model.inputIndex(model.inputs.get(0).name), input);
      assert model.run().size() == 2 && Arrays.equals(model.outputShape(1), model.outputs.get(1).shape);
      model.close();
      model.close();
      fails(IllegalStateException.class, model::run);
    }

    try (ServerSocket silent = new ServerSocket(0, 8, InetAddress.getByName("127.0.0.1"))) {
      options.server = "http://127.0.0.1:" + silent.getLocalPort();
      try (Client client = new Client(options)) {
        Thread.currentThread().interrupt();
        assert fails(KilnException.class, () -> client.load("faces")).code == KilnException.CANCELLED;
        assert Thread.interrupted();
      }
    }
  }

  private static <T extends Throwable> T fails(Class<T> type, Runnable action) {
    try {
      action.run();
    } catch (RuntimeException failure) {
      if (type.isInstance(failure)) return type.cast(failure);
      throw failure;
    }
    throw new AssertionError("it did not throw " + type);
  }
}
