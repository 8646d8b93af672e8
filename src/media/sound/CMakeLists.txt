# Apart from the other media, so that only a program that reads sound loads all its codecs.
pkg_check_modules(SOUND REQUIRED IMPORTED_TARGET sndfile samplerate)

strop_component(sound USES strop_base PkgConfig::SOUND)
