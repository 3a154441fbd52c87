package com.flaredb.runner;

import static java.util.stream.Collectors.toList;

import java.io.BufferedOutputStream;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.FileVisitOption;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.time.LocalDateTime;
import java.util.List;
import java.util.stream.Stream;
import java.util.zip.Deflater;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;
import org.apache.beam.model.pipeline.v1.RunnerApi;
import org.apache.beam.vendor.guava.v32_1_2_jre.com.google.common.hash.Hasher;
import org.apache.beam.vendor.guava.v32_1_2_jre.com.google.common.hash.Hashing;

/** An entry of the worker's classpath, with the hash by which the server caches it. */
final class StagedFile {
  private static final LocalDateTime ENTRY_TIME = LocalDateTime.of(2020, 1, 1, 0, 0);

  private final Path source;
  private final String name;
  private Path file;
  private String sha256;

  /** A null {@code name} has the worker know it by its own name, made unique by its hash. */
  StagedFile(Path source, String name) {
    this.source = source.toAbsolutePath();
    this.name = name;
    this.file = this.source;
  }

  /** Hashes the file. A directory is first made into a temporary jar. */
  void read() {
    try {
      if (Files.isDirectory(source)) {
        file = Files.createTempFile("flaredb-classes-", ".jar");
        zip(source, file);
      }
      sha256 = sha256(file);
    } catch (NoSuchFileException e) {
      throw new FlareException("Cannot stage " + e.getFile() + ": there is no such file", e);
    } catch (IOException | UncheckedIOException e) {
      throw new FlareException("Cannot stage " + source + ": " + e, e);
    }
  }

  RunnerApi.ArtifactInformation toProto() {
    String ownName =
        sha256.substring(0, 16) + "-" + source.getFileName() + (isTemporary() ? ".jar" : "");
    return RunnerApi.ArtifactInformation.newBuilder()
        .setTypeUrn(ArtifactUpload.FILE_URN)
        .setTypePayload(
            RunnerApi.ArtifactFilePayload.newBuilder()
                .setPath(file.toString())
                .setSha256(sha256)
                .build()
                .toByteString())
        .setRoleUrn("beam:artifact:role:staging_to:v1")
        .setRolePayload(
            RunnerApi.ArtifactStagingToRolePayload.newBuilder()
                .setStagedName(name == null ? ownName : name)
                .build()
                .toByteString())
        .build();
  }

  void deleteIfTemporary() {
    if (isTemporary()) {
      file.toFile().delete();
    }
  }

  private boolean isTemporary() {
    return !file.equals(source);
  }

  /** Sorted and undated, so that a rebuild of the same classes has the same hash. */
  private static void zip(Path directory, Path jar) throws IOException {
    List<Path> paths;
    try (Stream<Path> walk = Files.walk(directory, FileVisitOption.FOLLOW_LINKS)) {
      paths = walk.skip(1).filter(path -> !path.equals(jar)).sorted().collect(toList());
    }
    try (ZipOutputStream zip =
        new ZipOutputStream(new BufferedOutputStream(Files.newOutputStream(jar)))) {
      zip.setLevel(Deflater.BEST_SPEED);
      for (Path path : paths) {
        String name = directory.relativize(path).toString().replace(File.separatorChar, '/');
        ZipEntry entry = new ZipEntry(Files.isDirectory(path) ? name + "/" : name);
        entry.setTimeLocal(ENTRY_TIME);
        zip.putNextEntry(entry);
        if (Files.isRegularFile(path)) {
          Files.copy(path, zip);
        }
      }
    }
  }

  private static String sha256(Path file) throws IOException {
    Hasher hasher = Hashing.sha256().newHasher();
    // Small reads call the digest often, which has the JIT switch to the CPU's instructions early.
    byte[] buffer = new byte[8192];
    try (InputStream input = Files.newInputStream(file)) {
      for (int read = input.read(buffer); read >= 0; read = input.read(buffer)) {
        hasher.putBytes(buffer, 0, read);
      }
    }
    return hasher.hash().toString();
  }
}
