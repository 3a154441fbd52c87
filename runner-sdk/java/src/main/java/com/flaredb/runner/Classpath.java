package com.flaredb.runner;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.File;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.net.URLDecoder;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.jar.Attributes;
import java.util.jar.JarFile;
import java.util.jar.Manifest;
import org.apache.beam.sdk.options.PipelineOptions;
import org.apache.beam.sdk.util.construction.resources.PipelineResources;

/**
 * Lists the jars and directories that a class loader searches, in its order. Beam's scanner is slow
 * to start, so it is left for the loaders that cannot simply be asked.
 */
final class Classpath {
  private final Set<Path> entries = new LinkedHashSet<>();

  private Classpath() {}

  static List<Path> of(ClassLoader loader, PipelineOptions options) {
    Classpath classpath = new Classpath();
    if (!classpath.addLoader(loader)) {
      classpath.entries.clear();
      PipelineResources.detectClassPathResourcesToStage(loader, options)
          .forEach(entry -> classpath.entries.add(Path.of(entry)));
    }
    return new ArrayList<>(classpath.entries);
  }

  /** Returns false if the loader or one of its parents does not tell where it looks. */
  private boolean addLoader(ClassLoader loader) {
    if (loader == null || loader == ClassLoader.getPlatformClassLoader()) {
      return true;
    }
    if (!addLoader(loader.getParent())) {
      return false;
    }
    if (loader instanceof URLClassLoader) {
      for (URL url : ((URLClassLoader) loader).getURLs()) {
        if (!url.getProtocol().equals("file")) {
          return false;
        }
        add(decode(url.getPath()));
      }
      return true;
    }
    if (loader != ClassLoader.getSystemClassLoader()
        || System.getProperty("jdk.module.path") != null) {
      return false;
    }
    for (String entry : System.getProperty("java.class.path").split(File.pathSeparator)) {
      if (!entry.isEmpty()) {
        add(Path.of(entry));
      }
    }
    return true;
  }

  /** Adds an entry and those that its manifest names. Like the JVM, skips what it cannot read. */
  private void add(Path entry) {
    Path path = entry.toAbsolutePath().normalize();
    if (Files.isDirectory(path)) {
      entries.add(path);
    } else if (Files.isRegularFile(path) && !entries.contains(path)) {
      Manifest manifest;
      try (JarFile jar = new JarFile(path.toFile(), /* verify= */ false)) {
        manifest = jar.getManifest();
      } catch (IOException notAJar) {
        return;
      }
      entries.add(path);
      String links =
          manifest == null
              ? null
              : manifest.getMainAttributes().getValue(Attributes.Name.CLASS_PATH);
      if (links != null && !links.isBlank()) {
        for (String link : links.strip().split("\\s+")) {
          add(path.resolveSibling(decode(link)));
        }
      }
    }
  }

  /** The path that a {@code file:} URL or a relative one names. */
  private static Path decode(String url) {
    return Path.of(URLDecoder.decode(url.replaceFirst("^file:", "").replace("+", "%2B"), UTF_8));
  }
}
