<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>com.flare-db</groupId>
    <artifactId>flaredb-parent</artifactId>
    <version>0.1.0</version>
    <relativePath>../../pom.xml</relativePath>
  </parent>

  <artifactId>flaredb-nexmark</artifactId>
  <name>Driver for Beam's Nexmark queries</name>
  <description>A module of its own, so that its jars do not slow the other benchmarks.</description>

  <properties>
    <nexmark.version>2.76.0</nexmark.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>com.flare-db</groupId>
      <artifactId>flaredb-benchmarks</artifactId>
      <version>${project.version}</version>
    </dependency>

    <!-- Without its launcher's cloud libraries. The next two are what the queries use. -->
    <dependency>
      <groupId>org.apache.beam</groupId>
      <artifactId>beam-sdks-java-nexmark</artifactId>
      <version>${nexmark.version}</version>
      <exclusions>
        <exclusion>
          <groupId>*</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>com.google.guava</groupId>
      <artifactId>guava</artifactId>
      <version>33.6.0-jre</version>
      <scope>runtime</scope>
    </dependency>
    <dependency>
      <groupId>com.fasterxml.jackson.datatype</groupId>
      <artifactId>jackson-datatype-joda</artifactId>
      <version>2.18.8</version>
      <scope>runtime</scope>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <executions>
          <!-- NexmarkOptions extends these. Their whole jars would load the cloud libraries. -->
          <execution>
            <id>cloud-options</id>
            <phase>prepare-package</phase>
            <goals>
              <goal>unpack</goal>
            </goals>
            <configuration>
              <artifactItems>
                <artifactItem>
                  <groupId>org.apache.beam</groupId>
                  <artifactId>beam-sdks-java-io-google-cloud-platform</artifactId>
                  <version>${nexmark.version}</version>
                </artifactItem>
                <artifactItem>
                  <groupId>org.apache.beam</groupId>
                  <artifactId>beam-sdks-java-extensions-google-cloud-platform-core</artifactId>
                  <version>${beam.version}</version>
                </artifactItem>
              </artifactItems>
              <includes>**/PubsubOptions.class,**/GcpOptions.class,**/GoogleApiDebugOptions.class</includes>
              <outputDirectory>${project.build.outputDirectory}</outputDirectory>
              <overWriteReleases>true</overWriteReleases>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <!-- For `cargo xtask nexmark`, which compares FlareDB's results with Flink's. -->
    <profile>
      <id>flink</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.beam</groupId>
          <artifactId>beam-runners-flink-1.20</artifactId>
          <version>${beam.version}</version>
          <scope>runtime</scope>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
