package com.flaredb.runner;

import static java.util.stream.Collectors.toList;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;

import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.util.List;
import java.util.jar.Attributes;
import java.util.jar.JarOutputStream;
import java.util.jar.Manifest;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import org.apache.beam.model.pipeline.v1.RunnerApi.ArtifactFilePayload;
import org.apache.beam.sdk.options.PipelineOptions;
import org.apache.beam.sdk.options.PipelineOptionsFactory;
import org.apache.beam.sdk.util.construction.resources.PipelineResources;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class StagingTest {
  private final PipelineOptions options = PipelineOptionsFactory.create();
  @TempDir Path dir;

  @Test
  void classpathAgreesWithBeamsScanner() {
    ClassLoader loader = getClass().getClassLoader();
    List<String> scanned = PipelineResources.detectClassPathResourcesToStage(loader, options);
    // The scanner also finds the jars that started Surefire.
    scanned.removeIf(entry -> Path.of(entry).getFileName().toString().contains("surefire"));
    scanned.removeIf(entry -> entry.contains("/surefire/") || entry.contains("platform-launcher"));
    assertEquals(
        scanned, Classpath.of(loader, options).stream().map(Path::toString).collect(toList()));
  }

  @Test
  void classpathFollowsParentsAndManifestsInOrder() throws IOException {
    Path classes = Files.createDirectory(dir.resolve("my classes+"));
    Path parentJar = jar("parent.jar", "");
    Path library = jar("a b.jar", "app.jar");
    Path app = jar("app.jar", "a%20b.jar missing.jar " + classes.toUri());
    Path notAJar = Files.writeString(dir.resolve("pom.xml"), "<project/>");
    try (URLClassLoader parent = loader(null, parentJar);
        URLClassLoader child = loader(parent, app, notAJar, classes)) {
      assertEquals(List.of(parentJar, app, library, classes), Classpath.of(child, options));
    }
  }

  @Test
  void fileIsStagedInPlaceUnderItsSha256() throws IOException {
    Path file = Files.writeString(dir.resolve("abc.jar"), "abc");
    StagedFile staged = read(file);
    assertEquals(file.toString(), payload(staged).getPath());
    assertEquals(
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        payload(staged).getSha256());
    staged.deleteIfTemporary();
    assertEquals("abc", Files.readString(file));
  }

  @Test
  void directoryHashDependsOnContentAlone() throws IOException {
    StagedFile first = read(directory("first", "code", 1_000_000_000_000L));
    StagedFile rebuilt = read(directory("rebuilt", "code", 1_500_000_000_000L));
    StagedFile edited = read(directory("edited", "cods", 1_000_000_000_000L));
    assertEquals(payload(first).getSha256(), payload(rebuilt).getSha256());
    assertNotEquals(payload(first).getSha256(), payload(edited).getSha256());
    try (ZipFile zip = new ZipFile(payload(first).getPath())) {
      assertEquals(
          List.of("pkg/", "pkg/A.class"), zip.stream().map(ZipEntry::getName).collect(toList()));
    }
    List.of(first, rebuilt, edited).forEach(StagedFile::deleteIfTemporary);
    assertFalse(Files.exists(Path.of(payload(first).getPath())));
  }

  private Path directory(String name, String content, long modifiedMillis) throws IOException {
    Path file = Files.createDirectories(dir.resolve(name).resolve("pkg")).resolve("A.class");
    Files.setLastModifiedTime(
        Files.writeString(file, content), FileTime.fromMillis(modifiedMillis));
    return dir.resolve(name);
  }

  private Path jar(String name, String classPath) throws IOException {
    Manifest manifest = new Manifest();
    manifest.getMainAttributes().put(Attributes.Name.MANIFEST_VERSION, "1.0");
    manifest.getMainAttributes().put(Attributes.Name.CLASS_PATH, classPath);
    new JarOutputStream(Files.newOutputStream(dir.resolve(name)), manifest).close();
    return dir.resolve(name);
  }

  private static URLClassLoader loader(ClassLoader parent, Path... entries) throws IOException {
    URL[] urls = new URL[entries.length];
    for (int i = 0; i < urls.length; i++) {
      urls[i] = entries[i].toUri().toURL();
    }
    return new URLClassLoader(urls, parent);
  }

  private static StagedFile read(Path path) {
    StagedFile staged = new StagedFile(path, null);
    staged.read();
    return staged;
  }

  private static ArtifactFilePayload payload(StagedFile staged) throws IOException {
    return ArtifactFilePayload.parseFrom(staged.toProto().getTypePayload());
  }
}
