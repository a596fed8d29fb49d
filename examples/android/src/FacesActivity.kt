package kiln.sample

import android.Manifest
import android.os.Bundle
import android.widget.TextView
import androidx.activity.ComponentActivity
import androidx.activity.result.contract.ActivityResultContracts.RequestPermission
import androidx.camera.core.CameraSelector
import androidx.camera.core.ImageAnalysis
import androidx.camera.core.ImageProxy
import androidx.camera.lifecycle.ProcessCameraProvider
import java.util.concurrent.Executors
import kiln.sdk.Client
import kiln.sdk.ClientOptions
import kiln.sdk.Frame
import kiln.sdk.KilnException
import kiln.sdk.LoadOptions
import kiln.sdk.Model

private const val SERVER = "https://kiln.example"
private const val TOKEN = "what `kiln-admin tokens create phones --role device` printed"

/** Says whether the camera sees a face. "faces" is MediaPipe's face_detection_short_range. */
class FacesActivity : ComponentActivity() {
    private val worker = Executors.newSingleThreadExecutor()
    private val label by lazy { TextView(this) }
    private val client by lazy {
        Client(ClientOptions(SERVER, noBackupFilesDir.resolve("kiln")).apply { token = TOKEN })
    }
    private var model: Model? = null

    override fun onCreate(state: Bundle?) {
        super.onCreate(state)
        setContentView(label)
        registerForActivityResult(RequestPermission()) { if (it) watch() }
            .launch(Manifest.permission.CAMERA)
    }

    override fun onDestroy() {
        super.onDestroy()
        worker.execute { model?.close(); client.close() }
        worker.shutdown()
    }

    private fun watch() {
        val analysis = ImageAnalysis.Builder().build()
        analysis.setAnalyzer(worker) { image ->
            val text = try { image.use(::look) } catch (failure: KilnException) { failure.message }
            runOnUiThread { label.text = text }
        }
        ProcessCameraProvider.getInstance(this).get()
            .bindToLifecycle(this, CameraSelector.DEFAULT_FRONT_CAMERA, analysis)
    }

    private fun look(image: ImageProxy): String {
        val faces = model ?: load(image.width, image.height).also { model = it }
        val (y, u, v) = image.planes.map { Frame.Plane(it.buffer, it.rowStride, it.pixelStride) }
        faces.setFrame(0, Frame(image.width, image.height, y, u, v).apply {
            rotation = image.imageInfo.rotationDegrees
            letterbox = true
        })
        val logits = faces.run()[1].asFloatBuffer()
        return if ((0 until logits.limit()).any { logits[it] > 0 }) "A face" else "No face"
    }

    private fun load(width: Int, height: Int): Model = client.load("faces", LoadOptions().apply {
        precision = LoadOptions.Precision.F16
        input(0).apply {
            frameWidth = width
            frameHeight = height
            scale = floatArrayOf(1 / 127.5f)
            offset = floatArrayOf(-1f)
        }
    })
}
