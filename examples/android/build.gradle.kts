// An app's module. Put kiln.aar beside this file.
plugins {
    id("com.android.application")
    id("org.jetbrains.kotlin.android")
}

android {
    namespace = "kiln.sample"
    compileSdk = 35
    defaultConfig { minSdk = 26 }
    kotlinOptions { jvmTarget = "1.8" }
    sourceSets["main"].apply {
        manifest.srcFile("AndroidManifest.xml")
        java.srcDir("src")
    }
}

dependencies {
    implementation(files("kiln.aar"))
    implementation("androidx.activity:activity:1.9.3")
    implementation("androidx.camera:camera-camera2:1.4.1")
    implementation("androidx.camera:camera-lifecycle:1.4.1")
}
